"""These tests use the installed package and its command as a user would. scripts/test_clients runs them."""

import os

import pytest

import scripted_model
from microgpt_cuda import Engine
from microgpt_cuda._hub import locate
from serving import SMOL, Server


@pytest.fixture(scope="session")
def smol_folder():
    """The real model. SMOL_FOLDER stands in for the hub on a machine with no network."""
    return locate(os.environ.get("SMOL_FOLDER", SMOL))


@pytest.fixture(scope="session")
def smol(smol_folder):
    return Engine(smol_folder, dtype="f32")


@pytest.fixture(scope="session")
def scripted_folder(tmp_path_factory):
    return scripted_model.write(tmp_path_factory.mktemp("scripted"))


@pytest.fixture(scope="session")
def scripted_server(scripted_folder):
    with Server(scripted_folder, "--model-name", "our/model") as server:
        yield server
