"""Other products' protocols, as views of the same runs and log."""

from runwire.http.dialects import ag_ui, ai_sdk, openai, simple

ROUTERS = [simple.router, openai.router, ag_ui.router, ai_sdk.router]
