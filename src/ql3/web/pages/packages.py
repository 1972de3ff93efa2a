"""The pip and npm packages."""

from starlette.responses import Response

from ql3.scripts.packages import operations
from ql3.web.visit import Visit, route


@route("/scripts/packages")
def package_list(visit: Visit) -> Response:
    """Show the packages, with how their last install went."""
    return visit.page("packages.html", packages=visit.call(operations.list_packages))
