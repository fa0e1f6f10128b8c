import pytest

from weir._call import Call
from weir._column import join
from weir._functions import DEFINITIONS
from weir._node import Node
from weir.testing import _MemoryHost


@pytest.fixture
def bind():
    """Attaches the function that was defined last to a node."""

    def bind(runner, *, encoding="json", settings="null", ports=()):
        side = {"key": "string", "value": encoding}
        ports = [{"name": name} for name in ports]
        node = {"name": "n", "inputs": [side, side], "output": side, "stores": [], "ports": ports}
        return runner(DEFINITIONS[-1], Node(node, settings))

    return bind


@pytest.fixture
def call():
    def call(*values, key=b"k"):
        keys = join([key] * len(values))
        return Call(_MemoryHost({}, []), keys, join(values), [0] * len(values))

    return call
