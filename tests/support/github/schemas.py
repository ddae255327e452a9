"""Holds an exchange to GitHub's published descriptions of its REST and GraphQL APIs, which `make test` fetches."""

import json
from functools import cache

from tests.support.sandbox import ROOT

FOLDER = ROOT / ".tools/github"


def _allow_null(node):
    """OpenAPI 3.0 says `nullable` where JSON Schema has a type."""
    return {"anyOf": [{"type": "null"}, node]} if node.get("nullable") is True else node


@cache
def _rest():
    return json.loads((FOLDER / "api.github.com.json").read_bytes(), object_hook=_allow_null)


@cache
def _graphql():
    from graphql import build_schema

    return build_schema((FOLDER / "schema.graphql").read_text(), assume_valid=True, no_location=True)


def _faults_in(value, described):
    from jsonschema import Draft4Validator
    from jsonschema.exceptions import best_match

    if "$ref" in described:
        described = _rest()["components"]["responses"][described["$ref"].rpartition("/")[2]]
    if schema := described.get("content", {}).get("application/json", {}).get("schema"):
        validator = Draft4Validator({"allOf": [schema], "components": _rest()["components"]})
        if error := best_match(validator.iter_errors(value)):
            yield f"{error.json_path}: {error.message[-300:]}"


def rest_faults(method, template, sent, status, reply):
    operation = _rest()["paths"].get(template, {}).get(method.lower())
    if operation is None:
        yield "GitHub has no such endpoint"
        return
    if sent is not None:
        yield from _faults_in(sent, operation.get("requestBody", {}))
    if described := operation["responses"].get(str(status)):
        yield from _faults_in(reply, described)
    elif status < 400:
        yield f"GitHub never answers {status}"


def run_query(sent, facts):
    """The reply, made by running the query over `facts` under GitHub's schema."""
    from graphql import graphql_sync

    result = graphql_sync(_graphql(), sent["query"], facts, variable_values=sent.get("variables"))
    assert not result.errors, result.errors
    return result.data
