"""Names that PySide6 offers and Slicer's PythonQt, on Qt 5.15, does not."""

_NEW_IN_QT_6 = {
    "QObject": "isQmlExposed isQuickItemType",
    "QWidget": "accessibleIdentifier setAccessibleIdentifier setScreen encodeMetricF",
    "QCheckBox": "checkStateChanged",
    "QComboBox": "labelDrawingMode setLabelDrawingMode",
    "QAbstractSpinBox": "returnPressed",
    "QAbstractItemView": """initViewItemOption itemDelegateForIndex keyboardSearchFlags setKeyboardSearchFlags
        updateThreshold setUpdateThreshold supportedDragActions setSupportedDragActions""",
    "QMessageBox": "options setOption setOptions testOption",
    "QLayout": """horizontalSizeConstraint setHorizontalSizeConstraint verticalSizeConstraint
        setVerticalSizeConstraint setSizeConstraints totalMinimumHeightForWidth unsetContentsMargins""",
    "QFormLayout": "isRowVisible setRowVisible",
    "QTimer": "id intervalAsDuration remainingTimeAsDuration",
    "QIODevice": "readLineInto skipData",
    "QProcess": "startCommand failChildProcessModifier unixProcessParameters setUnixProcessParameters",
}

_NOT_WRAPPED = {
    "QObject": "emit receivers connectNotify disconnectNotify staticMetaObject",
    "QWidget": "create internalWinId isTopLevel topLevelWidget painters updateMicroFocus",
    "QAbstractItemView": """closeEditor commitData currentChanged dataChanged editorDestroyed selectionChanged
        rowsAboutToBeRemoved rowsInserted updateEditorData updateEditorGeometries updateGeometries
        horizontalScrollbarAction horizontalScrollbarValueChanged verticalScrollbarAction
        verticalScrollbarValueChanged""",
    "QTableView": "columnCountChanged columnMoved columnResized rowCountChanged rowMoved rowResized",
    "QTreeView": "columnCountChanged columnMoved columnResized itemDecorationRect reexpand rowsRemoved",
    "QMessageBox": "buttonText setButtonText standardIcon",
    "QLayout": "align getContentsMargins",
    "QGridLayout": "getItemPosition",
}


def isAbsent(nativeClass, name):
    lineage = [base.__name__ for base in nativeClass.__mro__]
    if name == "find":  # QWidget's static lookup is absent; the text search of the editors exists
        return "QWidget" in lineage and not {"QTextEdit", "QPlainTextEdit"} & set(lineage)
    return any(
        name in table.get(base, "").split() for table in (_NEW_IN_QT_6, _NOT_WRAPPED) for base in lineage
    )
