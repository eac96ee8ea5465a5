"""Values as JSON. A `Format` is stored and read back; `dict_writer` also writes answers.

cattrs is slow to import, so it is loaded at the first conversion.
"""

from __future__ import annotations

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, get_args, get_origin, get_type_hints

from attrs import define, fields, has

from placement._util.added import ADDED
from placement._util.errors import InputError

if TYPE_CHECKING:
    from cattrs import Converter

Reader = Callable[[Any, Any], Any]

encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


@define(slots=False)
class Format:
    """JSON objects that carry a version and a tag from `types`. Reading coerces nothing.

    An `ADDED` field is written only if it differs from its default. A format of `every_field`
    writes it always, and takes the lack of any other field for damage.
    """

    version_key: str
    tag_key: str
    types: Mapping[str, type]
    configure: Callable[[Converter], None] | None = None
    every_field: bool = False
    unknown_tag: str = "this is of kind {tag!r:.40}; expected {tags}"
    version: int = 1
    encode: Callable[[object], str] = encode

    def dump(self, value: object) -> str:
        """Return a value as one line."""
        head, unstructure = self._writers[type(value)]
        return self.encode(head | unstructure(value))

    def tagged(self, value: object) -> dict[str, Any]:
        return {self.tag_key: self._tags[type(value)], **self._converter.unstructure(value)}

    def parse(self, text: str | bytes) -> dict[str, Any]:
        """Return the other keys of a JSON object that has our version, or an earlier one."""
        key = self.version_key
        try:
            data = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
        except (TypeError, ValueError, RecursionError) as error:
            raise InputError(f"this is not JSON: {error}") from None
        if not isinstance(data, dict) or key not in data:
            raise InputError(f"this has no {key} number, so stripeplan did not write it")
        if type(found := data.pop(key)) is not int or not 1 <= found <= self.version:
            known = " or ".join(map(str, range(1, self.version + 1)))
            raise InputError(f"this release reads {key} {known}, not {found!r:.40}")
        return data

    def untagged(self, data: Any, among: tuple[type, ...] = (object,)) -> Any:
        """Return the value that `tagged` was given, or raise at the first wrong field."""
        import cattrs

        tag = data.pop(self.tag_key, None) if isinstance(data, dict) else None
        kind = self.types.get(tag) if isinstance(tag, str) else None
        if kind is None or not issubclass(kind, among):
            tags = ", ".join(name for name, each in self.types.items() if issubclass(each, among))
            raise InputError(self.unknown_tag.format(tag=tag, tags=tags))
        try:
            return self._converter.structure(data, kind)
        except cattrs.BaseValidationError as error:
            raise InputError(cattrs.transform_error(error, str(tag), _explain)[0][:300]) from None

    @cached_property
    def _tags(self) -> dict[type, str]:
        return {kind: tag for tag, kind in self.types.items()}

    @cached_property
    def _writers(self) -> Mapping[type, tuple[dict[str, Any], Callable[[Any], Any]]]:
        heads = {
            kind: {self.version_key: self.version, self.tag_key: tag}
            for kind, tag in self._tags.items()
        }
        return {
            kind: (head, self._converter.get_unstructure_hook(kind)) for kind, head in heads.items()
        }

    @cached_property
    def _converter(self) -> Converter:
        from cattrs import Converter

        made = Converter(forbid_extra_keys=True)
        for kind in int, bool:
            made.register_structure_hook(kind, exactly)
        made.register_structure_hook(str, lambda text, kind: kind(exactly(text, str)))  # Enums too.
        made.register_structure_hook(bytes, lambda text, _: b64decode(text, validate=True))
        made.register_unstructure_hook(bytes, lambda data: b64encode(data).decode())
        made.register_structure_hook_factory(_is_tuple, list_reader)
        made.register_unstructure_hook_func(_is_plain_tuple, tuple)
        if self.every_field:
            made.register_structure_hook_factory(has, _complete_reader)
        else:
            made.register_unstructure_hook_factory(has, dict_writer)
        if self.configure:
            self.configure(made)
        return made


def dict_writer(kind: Any, made: Converter, derived: bool = False) -> Callable[[Any], Any]:
    """Return a writer of an attrs class that leaves out `ADDED` fields at their defaults."""
    from cattrs.gen import make_dict_unstructure_fn, override

    overrides: dict[str, Any] = dict.fromkeys(_added(kind), override(omit_if_default=True))
    return make_dict_unstructure_fn(kind, made, _cattrs_include_init_false=derived, **overrides)


def list_reader(kind: Any, made: Converter) -> Reader:
    """Return a reader of a tuple, or of a class that is written as the list of its fields."""
    items = get_args(kind) or get_type_hints(kind).values()
    readers = [(made.get_structure_hook(item), item) for item in items if item is not ...]
    if ... in items:
        [(read, item)] = readers
        return lambda data, _: tuple([read(each, item) for each in exactly(data, list)])

    named = not get_args(kind)

    def read_fields(data: Any, _: Any) -> Any:
        if len(exactly(data, list)) != len(readers):
            raise InputError(f"expected the fields of a {kind.__name__}, not {data!r:.40}")
        values = [read(data[index], item) for index, (read, item) in enumerate(readers)]
        return kind(*values) if named else tuple(values)

    return read_fields


def exactly(data: Any, kind: type) -> Any:
    if type(data) is not kind:
        raise InputError(f"expected {kind.__name__}, not {data!r:.40}")
    return data


def _added(kind: Any) -> set[str]:
    return {each.name for each in fields(kind) if ADDED.items() <= each.metadata.items()}


def _is_tuple(kind: Any) -> bool:
    return get_origin(kind) is tuple or hasattr(kind, "_fields")


def _is_plain_tuple(kind: Any) -> bool:
    """Whether `json` can write the items as they are."""
    plain = (item in (int, str, ...) or _is_plain_tuple(item) for item in get_args(kind))
    return get_origin(kind) is tuple and all(plain)


def _complete_reader(kind: Any, made: Converter) -> Reader:
    from cattrs.gen import make_dict_structure_fn

    names = {each.name for each in fields(kind)} - _added(kind)
    read = make_dict_structure_fn(kind, made)

    def checked(data: Any, _: Any) -> Any:
        if missing := names - exactly(data, dict).keys():
            raise InputError(f"{kind.__name__} has no {min(missing)}")
        return read(data, kind)

    return checked


def _explain(error: BaseException, kind: type | None) -> str:
    from cattrs.v import format_exception

    return str(error) if isinstance(error, InputError) else format_exception(error, kind)
