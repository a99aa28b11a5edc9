"""The JSON Schema of a spec, made from the models. It is draft 7, which editors read best."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from graphc_schema.spec.forms import EXPRESSION_KEYS
from graphc_schema.spec.models import Spec

_IGNORED_KEYS = r"^(x-|\$schema$)"


class _Draft7(GenerateJsonSchema):
    schema_dialect = "http://json-schema.org/draft-07/schema#"

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> JsonSchemaValue:
        # The models pick an alternative by a look at the value, so two may overlap.
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        generated = super().model_schema(schema)
        model = schema["cls"]
        for key, field in generated["properties"].items():
            # A key with nothing after it counts as left out, unless it needs an expression.
            if key not in model.required_keys():
                _set_nullable(field, key not in EXPRESSION_KEYS)
            # Draft 7 ignores whatever stands beside a reference.
            if "$ref" in field:
                field["allOf"] = [{"$ref": field.pop("$ref")}]
        return generated | {"patternProperties": {_IGNORED_KEYS: {}}}

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        return super().dict_schema(schema) | {"patternProperties": {_IGNORED_KEYS: {}}}

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def _set_nullable(field: JsonSchemaValue, nullable: bool) -> None:
    notes = {key: field.pop(key) for key in ("description", "default") if key in field}
    choices = [choice for choice in field.get("anyOf", [dict(field)]) if choice != {"type": "null"}]
    field.clear()
    field["anyOf"] = [*choices, *[{"type": "null"}] * nullable]
    field.update({key: value for key, value in notes.items() if value is not None})


def spec_json_schema() -> dict[str, Any]:
    schema = Spec.model_json_schema(ref_template="#/definitions/{model}", schema_generator=_Draft7)
    schema["definitions"] = schema.pop("$defs")
    return {"$schema": _Draft7.schema_dialect, **schema, "title": "graphc spec"}
