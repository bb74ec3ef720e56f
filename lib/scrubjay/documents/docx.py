"""A Word file as Markdown, by way of HTML."""

from io import BytesIO
from zipfile import ZipFile

import mammoth

from scrubjay.documents.document import UNKNOWN_KIND, Document, Limits, Unreadable
from scrubjay.documents.html import convert

_STYLES = """
p[style-name='Title'] => h1:fresh
p[style-name='List Bullet'] => ul > li:fresh
p[style-name='List Number'] => ol > li:fresh
comment-reference => sup
"""


def read(data: bytes, limits: Limits) -> Document:
    with ZipFile(BytesIO(data)) as archive:
        if not any(name.startswith("word/") for name in archive.namelist()):
            raise Unreadable(UNKNOWN_KIND)
    html = mammoth.convert_to_html(
        BytesIO(data),
        style_map=_STYLES,
        include_embedded_style_map=False,
        external_file_access=False,
        # A picture is never unpacked. Its description is kept.
        convert_image=mammoth.images.img_element(lambda image: {}),
    )
    return convert(html.value)
