"""From what a user typed to the numbers of its tokens."""

import unicodedata

from nearpix.index.errors import UsageError

# No token has more characters than this, so a longer text is refused without being read whole.
_LONGEST_TOKEN = 64
# Characters that show nothing: controls, and marks for direction and joining.
_INVISIBLE = ("Cc", "Cf")


def tidy(text: str) -> str:
    """The text in the form that the model learned: lower case, composed, with single spaces.

    Raises:
        UsageError: The text is blank, or holds bytes that are not UTF-8.
    """
    try:
        # Where the locale is not UTF-8, Python hands over such bytes as surrogates.
        text = text.encode(errors="surrogateescape").decode()
    except UnicodeError:
        raise UsageError("the words are not valid UTF-8; check the terminal's encoding") from None
    # Pasted text brings along soft hyphens, zero-width spaces and byte order marks.
    text = text.translate(dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\ufeff")))
    text = " ".join(unicodedata.normalize("NFC", text.lower()).split())
    if all(letter == " " or unicodedata.category(letter) in _INVISIBLE for letter in text):
        raise UsageError("the words are blank; say what to look for, such as 'a red bus'")
    return text


class Tokenizer:
    """A SentencePiece model. Threads may share it.

    Args:
        model: The bytes of its file.
        length: How many tokens the text tower reads.
    """

    def __init__(self, model: bytes, length: int) -> None:
        from sentencepiece import SentencePieceProcessor

        self._pieces, self._length = SentencePieceProcessor(model_proto=model), length

    def ids(self, text: str) -> list[int]:
        """The tokens of `text` once tidied, then the end token, then padding.

        Raises:
            UsageError: `tidy` refuses the text, or it is too long.
        """
        ids: list[int] = self._pieces.encode(tidy(text)[: self._length * _LONGEST_TOKEN])
        if len(ids) >= self._length:
            raise UsageError(
                f"the words are too long: the model reads {self._length - 1} tokens, "
                "which is about 50 words of English; shorten them"
            )
        ids.append(self._pieces.eos_id())
        return ids + [self._pieces.pad_id()] * (self._length - len(ids))
