"""What a reader and a type checker see of the public names."""

import inspect
import re
from importlib import import_module

import pytest
from pinned_cases import MODULES

from tutee._settings import Settings


def _public():
    for module in map(import_module, MODULES):
        own = [k for k, v in vars(module).items() if getattr(v, "__module__", 0) == module.__name__]
        for name in getattr(module, "__all__", [name for name in own if name[0] != "_"]):
            yield f"{module.__name__}.{name}", getattr(module, name)


PUBLIC = dict(_public())
FUNCTIONS = [name for name, thing in PUBLIC.items() if inspect.isfunction(thing)]
SETTINGS = [
    k for k, thing in PUBLIC.items() if inspect.isclass(thing) and issubclass(thing, Settings)
]


def described(thing):
    """Return the arguments that the section Args of a docstring explains."""
    section = re.search(r"^Args:\n((?:(?: {4}.*)?\n)+)", inspect.getdoc(thing) + "\n", re.M)
    return set(re.findall(r"^ {4}\**(\w+): \S", section[1], re.M)) if section else set()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_explain_their_arguments_and_result_and_show_an_example(name):
    function = PUBLIC[name]
    assert described(function) == set(inspect.signature(function).parameters)
    assert "Returns:" in function.__doc__
    assert re.search(rf"(>>>|\.\.\.) .*\b{function.__name__}\(", function.__doc__)


@pytest.mark.parametrize("name", SETTINGS)
def test_settings_declare_and_explain_just_what_they_take(name):
    kind = PUBLIC[name]
    signature = inspect.signature(kind)
    assert set(signature.parameters) == set(kind.model_fields) == described(kind)
    for key, field in kind.model_fields.items():
        default = signature.parameters[key].default
        assert (default is inspect.Parameter.empty) == field.is_required(), key
        assert field.is_required() or default in (None, field.default), key
    assert not re.search("Annotated|Validator|_Supports", str(signature))
    assert ">>>" in kind.__doc__
