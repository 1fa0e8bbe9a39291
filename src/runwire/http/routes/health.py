"""For load balancers and supervisors, which have no key."""

from fastapi import APIRouter, Response

from runwire.http.openapi import PUBLIC
from runwire.http.routing import OpenRoute, respond

router = APIRouter(tags=["health"], route_class=OpenRoute)


@router.get("/healthz", openapi_extra=PUBLIC)
async def healthz() -> Response:
    """The process is up."""
    return respond({"status": "ok"})
