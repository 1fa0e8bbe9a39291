"""Invoices that nobody has seen before, drawn as a phone would photograph them."""

import random
from dataclasses import dataclass
from decimal import Decimal
from importlib.resources import files
from io import BytesIO

from PIL import ExifTags, Image, ImageDraw, ImageFilter, ImageFont

FONTS = [str(files("pylopdf_fonts_zh_cn") / f"Noto{style}SC-Regular.otf") for style in ("Sans", "Serif")]

# The section of the showcase's policy that applies, with a seller and what it sells.
SELLERS = {
    "en": {
        "Meals": ("Juniper Restaurant", ["Set lunch", "Green salad", "Coffee", "Apple tart"]),
        "Hotels": ("Harbour View Hotel", ["Double room", "Laundry", "Late checkout", "City levy"]),
        "Transport": ("Metro Taxi Company", ["Airport ride", "Bridge toll", "Waiting time", "Luggage"]),
        "Office supplies": ("Northgate Stationers", ["Printer paper", "Gel pens", "USB cable", "Stapler"]),
    },
    "zh": {
        "餐饮": ("杭州西湖春餐厅", ["商务午餐", "清蒸鲈鱼", "时令蔬菜", "龙井茶"]),
        "住宿": ("上海浦江大酒店", ["标准客房", "洗衣费", "延时退房", "加床"]),
        "交通": ("北京顺达出租车公司", ["客运服务费", "高速通行费", "等候费", "预约费"]),
        "办公用品": ("深圳文华文具商行", ["打印纸", "签字笔", "数据线", "订书机"]),
    },
}
# Title, number, date, subtotal, tax and the ways to say total.
LABELS = {
    "en": ("INVOICE", "No.", "Date", "Subtotal", "Tax 6%", ["Total", "TOTAL", "Amount due", "Grand total"]),
    "zh": (
        "发票",
        "发票号码",
        "开票日期",
        "小计",
        "税额 6%",
        ["合计", "总计", "价税合计（小写）", "应付金额"],
    ),
}


@dataclass
class Invoice:
    # A JPEG.
    image: bytes
    # Such as "1234.50".
    total: str
    currency: str
    rule: str


def draw_invoice(language="en", seed=None, *, with_total=True, phone=False):
    """`phone` gives 12 megapixels, stored on their side with an EXIF tag that says so."""
    rng = random.Random(seed)
    rule, (seller, goods) = rng.choice(list(SELLERS[language].items()))
    title, number, date, subtotal_label, tax_label, total_labels = LABELS[language]
    sign, currency = (
        ("¥", "CNY") if language == "zh" else rng.choice([("$", "USD"), ("€", "EUR"), ("£", "GBP")])
    )
    items = [(name, Decimal(rng.randrange(300, 70000)) / 100) for name in goods[: rng.randint(2, 4)]]
    subtotal = sum(price for _, price in items)
    tax = round(subtotal * Decimal("0.06"), 2)
    items += [(subtotal_label, subtotal), (tax_label, tax)]
    if with_total:
        items.append((rng.choice(total_labels), subtotal + tax))
    rows = [
        (seller, title),
        (number, str(rng.randrange(10**7, 10**8))),
        (date, f"2026-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"),
        *((label, f"{sign}{price:,.2f}") for label, price in items),
    ]

    size = rng.randint(26, 32)
    font = ImageFont.truetype(rng.choice(FONTS), size)
    page = Image.new("RGB", (720, 960), (rng.randint(235, 255), rng.randint(232, 250), rng.randint(220, 245)))
    pen = ImageDraw.Draw(page)
    for at, (left, right) in enumerate(rows):
        y = 100 + at * size * 2
        pen.text((60, y), left, "#222", font)
        pen.text((660, y), right, "#222", font, anchor="ra")
    page = page.rotate(rng.uniform(-4, 4), Image.Resampling.BICUBIC, fillcolor="#776655")
    page = page.filter(ImageFilter.GaussianBlur(0.6))

    exif, out = Image.Exif(), BytesIO()
    if phone:
        page = page.resize((3000, 4000)).transpose(Image.Transpose.ROTATE_90)
        exif[ExifTags.Base.Orientation] = 6
    page.save(out, "JPEG", quality=80, exif=exif)
    return Invoice(out.getvalue(), f"{subtotal + tax:.2f}", currency, rule)
