"""A channel's URL that holds push settings: `qinglong://KIND?NAME=VALUE&…`."""

from urllib.parse import parse_qsl, quote, urlencode

from ql3.model.errors import Invalid
from ql3.notify.push import SCHEME, table
from ql3.notify.push.declarations import Http, Service, ThroughApprise
from ql3.notify.push.settings import Settings


def of_settings(service: Service, settings: Settings) -> str:
    """Return the URL of a channel that sends as some settings say."""
    table.check(service, settings)
    if isinstance(service.transport, ThroughApprise):
        return service.transport.url(settings)
    values = {name: settings[name] for name in service.variables if settings[name]}
    return f"{SCHEME}{service.kind}?{urlencode(values, quote_via=quote)}"


def read(url: str) -> tuple[Service, Settings]:
    """Return the service and the settings in a URL, and refuse one that could not work."""
    kind, _, query = url[len(SCHEME) :].partition("?")
    service = table.of_kind(kind.rstrip("/"))
    if not service or not isinstance(service.transport, Http):
        kinds = [each.kind for each in table.SERVICES if isinstance(each.transport, Http)]
        raise Invalid("after qinglong:// comes one of: {kinds}", kinds=", ".join(kinds))
    values = dict(parse_qsl(query.replace("+", "%2B"), keep_blank_values=True))
    # With a mistyped name, a key could go to the public server instead of the user's own.
    if not values.keys() <= service.variables.keys():
        raise Invalid(
            "{service} takes only these settings: {names}",
            service=service.name,
            names=", ".join(service.variables),
        )
    settings = Settings(values)
    table.check(service, settings)
    return service, settings
