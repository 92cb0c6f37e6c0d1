#!/usr/bin/env python3
"""Samples answers under varied JSON schemas, and holds each that finishes to jsonschema's validator.

Exits with 1 if one does not conform, or if a schema has no finished answer. Arguments after the model go to
`microgpt generate`.
"""

import argparse
import json
import subprocess
import sys

import jsonschema

SHORT = {"type": "string", "maxLength": 12}
DIGIT = {"type": "integer", "minimum": 0, "maximum": 9}


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


SCHEMAS = [
    record(a={"type": "integer"}, b={"type": "boolean"}, c={"type": "string"}),
    record(mood={"enum": ["glad", 'a "quoted" one', "é\t/\\", None, 1.5]}),
    record(**{'"\n': DIGIT, "ю": {"const": {"a": [None]}}}),
    {"properties": {"a": DIGIT, "b": SHORT, "c": {"type": "null"}}, "required": ["b"]},
    {"type": "object", "additionalProperties": DIGIT},
    {"type": "array", "items": SHORT, "minItems": 1, "maxItems": 3},
    {"prefixItems": [DIGIT, {"type": "boolean"}], "items": False, "minItems": 2},
    {"type": "string", "minLength": 3, "maxLength": 5},
    {"type": "string", "pattern": r"^[A-Z]{2}-\d{3}(x.+)?$"},
    {"type": "integer", "exclusiveMinimum": -17, "maximum": 1234},
    {"type": "integer", "minimum": 0, "maximum": 100, "multipleOf": 7},
    record(
        x={"type": "number", "exclusiveMinimum": -0.25, "maximum": 3.125}, y={"minimum": 10, "maximum": 11}
    ),
    {"anyOf": [{"format": format_name} for format_name in ("date", "date-time", "time")]},
    {"anyOf": [{"format": "uuid"}, {"format": "ipv4"}]},
    {"anyOf": [{"format": "email"}, {"format": "uri"}]},
    {"type": ["string", "null", "integer"], "maxLength": 4, "minimum": 5, "maximum": 50},
    {
        "$defs": {
            "cat": record(kind={"const": "cat"}, lives=DIGIT),
            "dog": record(kind={"enum": ["dog"]}, name=SHORT),
        },
        "oneOf": [{"$ref": "#/$defs/cat"}, {"$ref": "#/$defs/dog"}],
        "discriminator": {"propertyName": "kind"},
    },
    {
        "$defs": {"link": record(value=DIGIT, next={"anyOf": [{"type": "null"}, {"$ref": "#/$defs/link"}]})},
        "$ref": "#/$defs/link",
    },
    {"type": "string", "enum": ["yes", "no", 3]},
    {},
]


def fault_of(reply, schema):
    """Why a strict reader refuses `reply`, or None."""
    try:
        value = json.loads(reply)
        json.dumps(value, ensure_ascii=False).encode()  # fails on half a character
        jsonschema.validate(value, schema, format_checker=jsonschema.FormatChecker())
    except (ValueError, jsonschema.ValidationError) as error:
        return str(error).splitlines()[0]
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/bin/microgpt")
    parser.add_argument("--samples", type=int, default=60, help="for each schema")
    parser.add_argument("--temperature", default="1")
    parser.add_argument("model")
    parser.add_argument("more", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    command = [
        arguments.program,
        "generate",
        arguments.model,
        "--prompt",
        "JSON:\n",
        "--json-schema",
        "-",
        "--json",
    ]
    command += [
        "--temperature",
        arguments.temperature,
        "--seed",
        "1",
        "-n",
        str(arguments.samples),
        *arguments.more,
    ]
    finished = cut_off = faults = 0
    for schema in SCHEMAS:
        run = subprocess.run(command, input=json.dumps(schema), capture_output=True, encoding="utf-8")
        samples = [json.loads(line) for line in run.stdout.split("\n")[:-1]]
        replies = [sample["reply"] for sample in samples if sample["finish"] == "end"]
        found = [f"{reply!r}: {fault}" for reply in replies if (fault := fault_of(reply, schema))]
        if run.returncode != 0 or not replies:
            found.append(f"no answers: {run.stderr}")
        for fault in found:
            print(f"{json.dumps(schema)}\n  {fault}")
        finished, cut_off = finished + len(replies), cut_off + len(samples) - len(replies)
        faults += len(found)
    print(f"{len(SCHEMAS)} schemas, {finished} finished answers, {cut_off} cut off, {faults} faults")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
