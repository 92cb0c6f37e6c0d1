"""A model with random weights, at a high temperature, tries whatever a schema lets through."""

from programs import PROGRAM, ROOT, script


def test_thousands_of_sampled_answers_pass_a_strict_validator():
    options = ["--program", PROGRAM, "--samples", 300, "--temperature", 30]
    result = script(
        "tests/compare_schemas.py", *options, ROOT / "tests/fixtures/folders/gpt2", "--driver=cpu"
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert int(result.stdout.split()[2]) > 4000
