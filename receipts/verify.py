"""Whether a receipt is sound."""

import msgspec

from receipts import jsonio
from receipts.errors import InputError
from receipts.model import Receipt


def problems(receipt_bytes: bytes) -> list[str]:
    """Every reason why these bytes are not a sound receipt."""
    try:
        msgspec.convert(jsonio.loads(jsonio.decode_text(receipt_bytes).encode()), Receipt)
    except (InputError, msgspec.ValidationError) as error:
        return [str(error)]
    return []
