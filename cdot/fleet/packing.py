"""A model as compact bytes: its saved file, deflated, less what the shared source also holds.

The source's rows and trees are most of a model, and are the same for every device that started
from it. Such an entry is left empty, and its comment names the source's entry.
"""

import io
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from ..tracking import CDOT, load


def pack(model: CDOT, source: bytes | None = None) -> bytes:
    saved = io.BytesIO()
    model.save(saved)
    shared = {content: name for name, content in _entries(source).items()}
    packed = io.BytesIO()
    with ZipFile(packed, "w") as archive:
        for name, content in _entries(saved.getvalue()).items():
            entry = ZipInfo(name)
            entry.comment = shared.get(content, "").encode()
            archive.writestr(entry, b"" if entry.comment else content, ZIP_DEFLATED, 1)
    return packed.getvalue()


def unpack(packed: bytes, source: bytes | None, template: CDOT) -> CDOT:
    """The `template` has the classifier and the transformer, which no file holds."""
    file = io.BytesIO(packed)
    if source is not None:
        file = io.BytesIO()
        with ZipFile(file, "w") as archive:
            for name, content in _entries(packed, _entries(source)).items():
                archive.writestr(name, content)
        file.seek(0)
    return load(file, classifier=template.classifier, transformer=template.transformer)


def _entries(content: bytes | None, shared: dict[str, bytes] | None = None) -> dict[str, bytes]:
    if content is None:
        return {}
    with ZipFile(io.BytesIO(content)) as archive:
        return {
            e.filename: (shared or {})[e.comment.decode()] if e.comment else archive.read(e)
            for e in archive.infolist()
        }
