"""Finding the amount in an invoice's text. In doubt it finds none, and the agent asks."""

import re
import unicodedata

# The first kind of label that the invoice has is the one that counts.
LABELS = [
    r"价税合计|小写|实付|grand ?total|total ?(paid|payable|charged|incl|with)",
    r"合计|总计|总额|总金额|应付|应收|(?<![a-z])total|amount ?(due|payable)|balance ?due",
]
NOT_THE_TOTAL = (
    r"sub.?total|net ?total|(tax|vat|items?) ?total|税额|数量|件数|不含税|优惠|折扣"
    r"|total\W*(tax|vat|net|excl|before|items?|qty|quantity|savings?|discount|tendered)"
)
CURRENCIES = {"[¥￥元圆]": "CNY", "€": "EUR", "£": "GBP", r"(?<![A-Z])\$|US\$": "USD"}


def parse_amount(text: str) -> str | None:
    """The one amount in a text: 1,234.50 and 1.234,50 both give "1234.50". 1.234 is unclear."""
    numbers = re.findall(r"-?[$€£¥]?\d(?:[\d.,]|[ '](?=\d{3}\b))*", unicodedata.normalize("NFKC", text))
    # Nor is a multiple such as 1.5万, or a credit, which is written (12.00) or 12.00 CR.
    if len(numbers) != 1 or re.search(r"\d ?([k万千百)]|cr\b)", text, re.IGNORECASE):
        return None
    number = numbers[0].lstrip("$€£¥").rstrip(".,")
    parts = re.fullmatch(r"(\d+|\d{1,3}(?:[, ']\d{3})+|\d{1,3}(?:\.\d{3})+(?=,))(?:[.,](\d\d?))?", number)
    if not parts or not number.strip("0.,"):
        return None
    return re.sub(r"\D", "", parts[1]) + "." + (parts[2] or "").ljust(2, "0")


def find_total(text: str) -> str | None:
    lines = re.sub(r"[\d.]+ ?%", "", text.lower()).splitlines()
    for labels in LABELS:
        amounts = set()
        for line, below in zip(lines, [*lines[1:], ""], strict=False):
            label = re.search(labels, line.replace("合  计", "合计"))
            if label and not re.search(NOT_THE_TOTAL, line):
                rest = line[label.start() :]
                # An amount may stand alone under its label.
                alone = re.fullmatch(r"[$€£¥￥]? ?[\d.,]+", below)
                amounts.add(parse_amount(below if alone and not re.search(r"\d", rest) else rest))
        if amounts := amounts - {None}:
            return amounts.pop() if len(amounts) == 1 else None
    return None


def find_currency(text: str) -> str:
    if code := re.search(r"\b(USD|EUR|GBP|CNY|JPY|HKD|CAD|AUD|SGD|CHF)(?![A-Z])", text):
        return code[1]
    return next((code for sign, code in CURRENCIES.items() if re.search(sign, text)), "")
