"""The base of every group of settings."""

from typing import get_args

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @field_validator("*", mode="before")
    @classmethod
    def _no_boolean_for_a_number(cls, value: object, info: ValidationInfo) -> object:
        # Pydantic would take `true` for 1.
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and _is_number(annotation):
            raise ValueError("must be a number, not true or false")
        return value


def _is_number(annotation: object) -> bool:
    return annotation is int or annotation is float or any(map(_is_number, get_args(annotation)))
