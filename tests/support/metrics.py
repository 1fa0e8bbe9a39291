"""Reading /metrics with Prometheus's own parser."""

from prometheus_client.parser import text_string_to_metric_families


async def scrape(api):
    answer = await api.get("/metrics")
    assert answer.status == 200, answer
    return [s for family in text_string_to_metric_families(answer.body.decode()) for s in family.samples]


def total(samples, name, **labels):
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())
