"""Questions about a cluster that change nothing in it."""

from collections.abc import Sequence
from functools import partial

from kafka import errors
from kafka.admin import ACLOperation
from kafka.protocol.admin import DescribeGroupsRequest
from kafka.protocol.metadata import MetadataRequest

from stream_bandit.errors import StreamBanditError
from stream_bandit.transport.base import TopicSpec
from stream_bandit.transport.kafka.admin import Admin
from stream_bandit.transport.kafka.calls import address_text

#: The names of ACL operations, such as Read and DescribeConfigs. None if the broker does not say.
Rights = frozenset[str] | None

_BROKER_S = 4.0


class ClusterSurvey(Admin):
    def brokers(self) -> dict[str, StreamBanditError | None]:
        """The address that each broker advertises, and why it does not answer there."""
        found: dict[str, StreamBanditError | None] = {}
        for broker in self._calls.retry("list", [], partial(self._calls.metadata, [])).brokers:
            address = address_text((broker.host, broker.port))
            step = partial(self._calls.ask, MetadataRequest(topics=[]), broker.node_id)
            try:
                self._calls.retry("list", [], step, _BROKER_S)
                found[address] = None
            except StreamBanditError as error:
                found[address] = error
        return found

    def topic_rights(self, topics: Sequence[str]) -> dict[str, Rights]:
        """What this login may do to each topic, whether or not it exists."""
        request = MetadataRequest(
            topics=[MetadataRequest.MetadataRequestTopic(name=topic) for topic in topics],
            allow_auto_topic_creation=False,
            include_topic_authorized_operations=True,
        )
        answer = self._calls.retry("describe", topics, partial(self._calls.ask, request))
        return {topic.name: _rights(topic.error_code, topic.authorized_operations) for topic in answer.topics}

    def group_rights(self, group: str) -> Rights:
        """Only the group's coordinator tells, so each broker is asked."""

        def step() -> Rights:
            request = DescribeGroupsRequest(groups=[group], include_authorized_operations=True, max_version=5)
            for broker in self._calls.metadata([]).brokers:
                [answer] = self._calls.ask(request, broker.node_id).groups
                if (rights := _rights(answer.error_code, answer.authorized_operations)) is not None:
                    return rights
            return None

        return self._calls.retry("describe the group", [group], step, _BROKER_S)

    def in_sync(self, topics: Sequence[str]) -> dict[str, int]:
        """The fewest replicas in sync of any partition of each topic: 0 if one has no leader."""
        return {
            topic: min(len(each.isr_nodes) if each.leader_id >= 0 else 0 for each in partitions.values())
            for topic, partitions in self._in_batches("describe", topics, self._partitions).items()
        }

    def try_creating(self, specs: Sequence[TopicSpec], replication_factor: int | None) -> frozenset[str]:
        """Raises what `create` would. Returns the optional settings that it would go without."""
        wanted = {spec.name: spec for spec in specs}
        step = partial(
            self._ask_to_create, wanted, replication_factor or -1, list(wanted), validate_only=True
        )
        return frozenset(self._calls.retry("create", list(wanted), step))


def _rights(code: int, operations: set[int] | None) -> Rights:
    if issubclass(errors.for_code(code), errors.AuthorizationError):
        return frozenset()
    if operations is None or 31 in operations:  # the sign bit stands for "not given"
        return None
    return frozenset(each.name.title().replace("_", "") for each in ACLOperation if each in operations)
