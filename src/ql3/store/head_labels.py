"""The column in which a Task's head holds its labels."""


def labels_column(labels: dict[str, str]) -> str:
    """Return labels as a head holds them: `key=value` lines between newlines."""
    lines = "".join(f"{key}={value}\n" for key, value in labels.items())
    return f"\n{lines}"


def labels_in(column: str) -> dict[str, str]:
    """Return the labels that a head holds."""
    pairs = (line.partition("=") for line in column.split("\n") if line)
    return {key: value for key, _, value in pairs}


def has_label(column: str, label: str) -> bool:
    """Return whether a head's labels hold a key, or a `key=value`."""
    return label_line(label) in column


def label_line(label: str) -> str:
    """Return what a head's `labels` hold for a label, which is a key or `key=value`."""
    return f"\n{label}\n" if "=" in label else f"\n{label}="
