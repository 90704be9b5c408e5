"""Whether every broker answers."""

from collections.abc import Iterator

from stream_bandit.doctor.finding import Finding
from stream_bandit.errors import StreamBanditError
from stream_bandit.transport.base import Unreachable
from stream_bandit.transport.kafka.config import ClientSettings
from stream_bandit.transport.kafka.survey import ClusterSurvey


def check_connection(survey: ClusterSurvey, settings: ClientSettings) -> Iterator[Finding]:
    try:
        brokers = survey.brokers()
    except Unreachable as error:
        remedy = "check --bootstrap-servers and the firewall, or start a local Kafka: stream-bandit broker"
        yield Finding("fault", str(error), remedy)
        return
    except StreamBanditError as error:
        yield Finding("fault", str(error), "correct the file that --kafka-config names")
        return
    silent = [address for address, error in brokers.items() if error]
    if len(silent) < len(brokers):
        login = settings.properties.get("sasl.username")
        how = settings.properties["security.protocol"] + (f" as {login}" if login else "")
        yield Finding("ok", f"{len(brokers) - len(silent)} of {len(brokers)} brokers answered, over {how}")
    for address in silent:
        yield Finding(
            "fault",
            f"the cluster lists a broker at {address}, which does not answer there: {brokers[address]}",
            "if it is running, set its advertised.listeners to an address that this machine can reach",
        )
