"""The office experts answer in the language that they were asked in."""

import re

HAN = "\u4e00-\u9fff"


def is_chinese(text: str) -> bool:
    return bool(re.search(f"[{HAN}]", text))
