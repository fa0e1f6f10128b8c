"""What a function learns when it is attached to a node: settings, encodings, stores and ports."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from ._codec import ENCODERS, decoder
from ._errors import WeirError


class Encodings(NamedTuple):
    key: str
    value: str


class StoreSpec(NamedTuple):
    number: int
    name: str
    key: str
    value: str
    read_only: bool


class Node:
    """Made from the arguments of `setup.bind`."""

    def __init__(self, description: dict[str, Any], settings: str) -> None:
        self.name: str = description["name"]
        self.settings_json = b"{}" if settings == "null" else settings.encode()
        self.settings = json.loads(self.settings_json)
        inputs: list[dict[str, Any]] = [*description["inputs"], {}, {}]
        self.input, self.second_input = _encodings(inputs[0]), _encodings(inputs[1])
        self.output = _encodings(description["output"])
        self.encode_key = ENCODERS[self.output.key]
        self.encode_value = ENCODERS[self.output.value]
        self.decode_key = decoder(self.input.key, Any, "key")
        self.decode_group_key = decoder(self.second_input.key, Any, "group's key")
        self._ports = {port["name"]: at for at, port in enumerate(description["ports"], 1)}
        self._stores = {
            store["name"]: StoreSpec(at, store["name"], *_encodings(store), store["read_only"])
            for at, store in enumerate(description["stores"])
        }

    def port(self, name: str) -> int:
        if name not in self._ports:
            raise WeirError(f"there is no port `{name}` ({_list(self._ports)}); add it to `ports`")
        return self._ports[name]

    def store(self, name: str) -> StoreSpec:
        if name in self._stores:
            return self._stores[name]
        for store in self._stores.values():
            if store.name.replace("-", "_") == name:
                return store
        known = _list(self._stores)
        raise WeirError(f"there is no store `{name}` ({known}); add it to `stores` or `reads`")


def _encodings(described: dict[str, Any]) -> Encodings:
    return Encodings(described.get("key", "json"), described.get("value", "json"))


def _list(names: Iterable[str]) -> str:
    return "the node has " + (", ".join(f"`{name}`" for name in names) or "none")
