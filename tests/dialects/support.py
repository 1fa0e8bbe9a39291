import base64
import io

from PIL import Image


def png_url():
    data = io.BytesIO()
    Image.new("RGB", (8, 8), "red").save(data, "PNG")
    return f"data:image/png;base64,{base64.b64encode(data.getvalue()).decode()}"


def seen_by_model(fake):
    """The last request's messages, less the instructions, as pairs of role and content."""
    return [(message["role"], message.get("content")) for message in fake.requests[-1]["messages"][1:]]


def images_seen(fake):
    return str(fake.requests[-1]["messages"]).count("data:image/")
