"""Other toolkits' binary models, which are not read, and the program that turns each into ARPA."""

import re

from smoothgram.runtime.errors import SmoothgramError

_SPHINX_CONVERTER = "`sphinx_lm_convert -i MODEL -o model.arpa -ofmt arpa`"
# How a file starts, what it then is, and its converter.
_FORMATS = (
    (rb"Trie Language Model", "a Sphinx trie binary", _SPHINX_CONVERTER),
    (rb"(?s).{4}Darpa Trigram LM", "a Sphinx DMP binary", _SPHINX_CONVERTER),
    (rb"cis-binlm2", "a VariKN binary", "VariKN's `bin2arpa`"),
    (rb"\xd6\xfd\xb2\x7e", "an OpenFst binary", "OpenGrm's `ngramprint --ARPA`"),
    (rb"\x4a\xce\x0e\x00|\x00\x0e\xce\x4a", "a CMUCLMTK binary", "its `binlm2arpa`"),
)


def refuse_foreign_binary(head: bytes, name: str) -> None:
    """`head` is the start of the file."""
    for start, kind, converter in _FORMATS:
        if re.match(start, head):
            raise SmoothgramError(
                f"{name} is {kind}, which smoothgram does not read; convert it to ARPA with "
                f"{converter}"
            )
