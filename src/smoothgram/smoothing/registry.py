"""Smoothing methods by name."""

from dataclasses import fields
from typing import Any

from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.smoothing.base import Smoother
from smoothgram.smoothing.kneser_ney import KneserNey
from smoothgram.smoothing.mle import MLE

METHODS: dict[str, type[Smoother]] = {method.name: method for method in (MLE, KneserNey)}

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def smoother_from(given: str | Smoother) -> Smoother:
    """A method from text such as `lidstone:alpha=0.01` or `kneser-ney:discounts=0.5/1/1.5`."""
    if isinstance(given, Smoother):
        return given
    name, *settings = given.replace(",", ":").split(":")
    if name not in METHODS:
        raise SmoothgramError(f"--smoothing {quoted(name)} is not one of {', '.join(METHODS)}")
    kinds = {field.name: str(field.type) for field in fields(METHODS[name])}
    parameters = {}
    for setting in settings:
        key, _, value = setting.partition("=")
        key = key.replace("-", "_")
        if key not in kinds:
            known = f"it has {', '.join(kinds)}" if kinds else "it has none"
            raise SmoothgramError(f"{name} has no parameter {quoted(key)}; {known}")
        try:
            parameters[key] = _parse(value, kinds[key])
        except (KeyError, ValueError):
            raise SmoothgramError(f"{quoted(value)} is not a value for {name}'s {key}") from None
    return METHODS[name](**parameters)


def _parse(value: str, annotation: str) -> Any:
    if "tuple" in annotation:
        return tuple(float(part) for part in value.split("/"))
    if "bool" in annotation:
        return _TRUTH[value.lower()]
    if "float" in annotation:
        return float(value)
    return int(value) if "int" in annotation else value
