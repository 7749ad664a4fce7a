"""PythonQt's rules on top of PySide6.

Module code holds proxies only. Where PythonQt's versions disagree, or where PythonQt only prints a warning,
a proxy refuses: what runs here should run in every Slicer.
"""

import enum
import functools
import inspect
import sys
import types
import weakref

import shiboken6
from PySide6 import QtCore, QtGui, QtUiTools, QtWidgets

from .absent import isAbsent

# A proxy alone keeps its object alive, so an unparented object dies with its last reference, as in PythonQt.
_proxies = weakref.WeakValueDictionary()
_signalIndices = {}  # by class, then by signal name


class _EnumValue(int):
    """A plain integer to module code, which remembers the type that PySide wants back."""

    def __new__(cls, number, native):
        value = super().__new__(cls, number)
        value._native = native
        return value

    def __or__(self, other):
        return _EnumValue(int(self) | int(other), self._native)

    def __and__(self, other):
        return _EnumValue(int(self) & int(other), self._native)


def wrap(value):
    """What module code sees of a PySide value."""
    if isinstance(value, enum.Enum):
        return _EnumValue(value.value, type(value))
    if isinstance(value, list | tuple):
        return tuple(wrap(item) for item in value)
    if not isinstance(value, shiboken6.Object):
        return value
    proxy = _proxies.get(id(value))
    if proxy is None:
        proxy = object.__new__(proxyClass(type(value)))
        proxy._adopt(value)
    return proxy


def unwrap(value):
    """The PySide value behind what module code holds."""
    if isinstance(value, _Proxy):
        if not shiboken6.isValid(value._object):
            raise ValueError(f"Trying to use a destroyed {type(value).__name__} object")
        return value._object
    if isinstance(value, _EnumValue):
        return value._native(int(value))
    if isinstance(value, _ProxyClass):
        return value._native
    if isinstance(value, list | tuple):
        return type(value)(unwrap(item) for item in value)
    return value


def _invoke(function, /, *arguments, **keywords):
    if keywords:
        raise ValueError("PythonQt takes no keyword arguments")
    try:
        return function(*unwrap(arguments))
    except TypeError as mismatch:
        raise ValueError(f"Could not find a matching overload: {mismatch}") from None


def _member(owner, name):
    value = getattr(owner, name)
    if isinstance(value, type):
        raise AttributeError(f"{name}: write enum values by their short names")
    if callable(value):
        return lambda *arguments, **keywords: wrap(_invoke(value, *arguments, **keywords))
    return wrap(value)


def _refuseIfHidden(nativeClass, name):
    if name.startswith("_") or isAbsent(nativeClass, name):
        raise AttributeError(f"{nativeClass.__name__} has no attribute named {name!r}")


class _ProxyClass(type):
    def __getattr__(cls, name):
        _refuseIfHidden(cls._native, name)
        return _member(cls._native, name)


class _Proxy(metaclass=_ProxyClass):
    _native = object

    def __init__(self, *arguments, **keywords):
        self._adopt(_invoke(self._native, *arguments, **keywords))

    def _adopt(self, native):
        self.__dict__["_object"] = native
        _proxies[id(native)] = self

    def __getattr__(self, name):
        _refuseIfHidden(self._native, name)
        return _member(unwrap(self), name)

    def __setattr__(self, name, value):
        if "_native" in vars(type(self)):  # not a Python subclass
            raise AttributeError(f"{name!r} does not exist on {type(self).__name__} and cannot be created")
        self.__dict__[name] = value

    def __bool__(self):
        native = self._object
        if not shiboken6.isValid(native):
            return False
        return native.isValid() if hasattr(native, "isValid") else not getattr(native, "isNull", bool)()

    def __eq__(self, other):
        return isinstance(other, _Proxy) and self._object == other._object

    def __hash__(self):
        return id(self._object)

    def __str__(self):
        return str(self._object)


class _Signal:
    def __init__(self, sender, method):
        self._sender = sender
        self._name = method.name().toStdString()
        self._signature = method.methodSignature().toStdString()
        self._links = vars(sender).setdefault("_links", {}).setdefault(self._signature, [])

    def connect(self, slot):
        count = None
        if inspect.isfunction(slot) or inspect.ismethod(slot):
            kinds = [parameter.kind for parameter in inspect.signature(slot).parameters.values()]
            count = None if inspect.Parameter.VAR_POSITIONAL in kinds else len(kinds)

        def deliver(*arguments):
            try:
                slot(*wrap(arguments)[:count])
            except Exception:
                sys.excepthook(*sys.exc_info())  # Slicer prints the error and carries on

        self._links.append(
            (slot, QtCore.QObject.connect(self._sender, QtCore.SIGNAL(self._signature), deliver))
        )
        return True

    def disconnect(self, slot=None):
        links = [link for link in self._links if slot is None or link[0] == slot]
        for link in links:
            QtCore.QObject.disconnect(link[1])
            self._links.remove(link)
        return bool(links)

    def emit(self, *arguments):
        getattr(self._sender, self._name).emit(*unwrap(arguments))

    __call__ = emit


class _ObjectProxy(_Proxy):
    """A name is a Qt property first, then a signal, then a method, then a child."""

    def _property(self, name):
        meta = unwrap(self).metaObject()
        index = meta.indexOfProperty("objectName" if name == "name" else name)
        return meta.property(index) if index >= 0 else None

    def _signalsNamed(self, name):
        meta = unwrap(self).metaObject()
        if type(self._object) not in _signalIndices:
            indices = _signalIndices[type(self._object)] = {}
            for index in range(meta.methodCount()):
                if meta.method(index).methodType() == QtCore.QMetaMethod.MethodType.Signal:
                    indices.setdefault(meta.method(index).name().toStdString(), []).append(index)
        return [meta.method(index) for index in _signalIndices[type(self._object)].get(name, ())]

    def _signal(self, signature):
        native = unwrap(self)
        wanted = QtCore.QMetaObject.normalizedSignature(signature).toStdString()
        wanted = getattr(native, "_cppSignals", {}).get(wanted, wanted)
        for method in self._signalsNamed(wanted.partition("(")[0]):
            if method.methodSignature().toStdString() == wanted:
                return _Signal(native, method)
        raise AttributeError(f"{type(self).__name__} has no signal {signature}")

    def __getattr__(self, name):
        _refuseIfHidden(self._native, name)
        native = unwrap(self)
        if (qtProperty := self._property(name)) is not None:
            return wrap(native.property(qtProperty.name()))
        if signals := self._signalsNamed(name):
            overloaded = [signature.partition("(")[0] for signature in getattr(native, "_cppSignals", {})]
            if name in overloaded:
                raise AttributeError(f"{name} has several overloads in Slicer: connect by its signature")
            # Qt 5's QProcess has a one-argument `finished`, which PythonQt finds first.
            pick = min if isinstance(native, QtCore.QProcess) else max
            return _Signal(native, pick(signals, key=lambda method: method.parameterCount()))
        if not hasattr(native, name):
            for child in native.children():
                if child.objectName() == name:
                    return wrap(child)
        return _member(native, name)

    def __setattr__(self, name, value):
        qtProperty = self._property(name)
        if qtProperty is None:
            super().__setattr__(name, value)
            return
        convert = {"QString": str, "bool": bool, "int": int, "double": float}.get(qtProperty.typeName())
        if convert in (int, float) and not isinstance(value, int | float):
            raise AttributeError(f"Property {name!r} does not accept a {type(value).__name__}")
        value = convert(value) if convert else unwrap(list(value) if isinstance(value, tuple) else value)
        if not qtProperty.isWritable() or not unwrap(self).setProperty(qtProperty.name(), value):
            raise AttributeError(f"Property {name!r} of {type(self).__name__} cannot be set to {value!r}")

    def connect(self, signature, slot):
        return self._signal(signature).connect(slot)

    def disconnect(self, signature, slot=None):
        return self._signal(signature).disconnect(slot)

    def className(self):
        return unwrap(self).metaObject().className()

    def delete(self):
        shiboken6.delete(unwrap(self))


@functools.cache
def proxyClass(nativeClass):
    """The class that module code sees in place of a PySide class."""
    parent = nativeClass.__bases__[0]
    if nativeClass is QtCore.QObject:
        base = _ObjectProxy
    else:
        base = _Proxy if parent in (object, shiboken6.Object) else proxyClass(parent)
    return _ProxyClass(nativeClass.__name__, (base,), {"_native": nativeClass})


def makeQtModule(customWidgets):
    """The `qt` module, whose QUiLoader can create the given stand-in widgets."""

    class QUiLoader(QtUiTools.QUiLoader):
        def __init__(self):
            super().__init__()
            for widget in customWidgets:
                self.registerCustomWidget(widget)

    def lookUp(name):
        for library in (QtCore, QtGui, QtWidgets) if name.startswith("Q") else ():
            if isinstance(native := getattr(library, name, None), type):
                return proxyClass(native)
        raise AttributeError(f"module 'qt' has no attribute {name!r}")

    module = types.ModuleType("qt")
    module.QUiLoader = proxyClass(QUiLoader)
    module.__getattr__ = lookUp
    return module
