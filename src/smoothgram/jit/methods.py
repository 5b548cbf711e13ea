"""Methods whose usual calls go straight to a kernel, with no Python frame between."""

from collections.abc import Callable
from functools import update_wrapper
from types import MethodType
from typing import Any, TypeVar, cast

from smoothgram.jit.cpython import as_builtin

Method = TypeVar("Method", bound=Callable[..., Any])
BoundKernel = tuple[Any, ...]  # a kernel and its first arguments, as `as_builtin` takes them


def builtin_method(bind: Callable[[Any], BoundKernel | None]) -> Callable[[Method], Method]:
    """At its first use on an object, the method is replaced there by the kernel `bind(object)`.

    The Python method still gets the calls that the kernel declines, and all of them if `bind`
    gives None. The object must not change afterwards, since the method then runs on a copy.
    """

    def decorate(method: Method) -> Method:
        return cast(Method, _BuiltinMethod(method, bind))

    return decorate


class _BuiltinMethod:
    def __init__(self, method: Callable[..., Any], bind: Callable[[Any], BoundKernel | None]):
        self._method, self._bind = method, bind
        update_wrapper(cast(Any, self), method)

    def __set_name__(self, owner: type, name: str) -> None:
        self._owner, self._name = owner, name

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        if instance is None:
            return self._method
        if getattr(type(instance), self._name) is not self._method:  # an override calls `super()`
            return MethodType(self._method, instance)
        bound = self._bind(instance)
        # The object cannot hold a method of its own: that cycle would keep its file mapped.
        twin: object = object.__new__(self._owner)
        vars(twin).update(vars(instance))
        method = MethodType(self._method, twin)
        call = as_builtin(*bound, otherwise=method) if bound else method
        vars(instance)[self._name] = call
        return call
