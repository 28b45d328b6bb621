"""Three brokers, of which one fails."""

import asyncio

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.soak import FAULTS, Soak
from scripts.kafka_broker import running_cluster
from stream_engine.core.errors import EngineError
from stream_engine.kafka.client.cluster import Topic, open_cluster
from stream_engine.kafka.settings import KafkaSettings
from tests.support.kafka import (
    PATIENCE_S,
    client_options,
    require_own_broker,
    unique_name,
    wait_until,
)

ALONE = {"min.insync.replicas": "1"}


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    require_own_broker()
    with running_cluster(tmp_path_factory.mktemp("cluster"), 3) as brokers:
        yield brokers


def replica_counts(admin, topic):
    found = admin.list_topics(timeout=PATIENCE_S).topics.get(topic)
    return [len(partition.replicas) for partition in found.partitions.values()] if found else []


def test_a_short_soak_with_each_kind_of_fault(brokers, city, tmp_path):
    soak = Soak(brokers, workers=2, partitions=2, seed=1, log_folder=tmp_path)
    outcome = soak.run(city, faults=len(FAULTS))
    assert outcome.faults == dict.fromkeys(FAULTS, 1)
    assert outcome.events > 20
    assert (outcome.lost, outcome.repeated_or_changed) == (0, 0)


def test_the_broker_completes_a_commit_to_a_partition_that_had_no_leader(brokers):
    """Kafka 4.3 does not (KAFKA-20734), and exactly-once rests on it."""
    name = unique_name()
    producer = Producer(client_options(brokers[0].bootstrap) | {"transactional.id": name})
    producer.init_transactions(PATIENCE_S)

    def leader(topic, admin):
        return admin.list_topics(timeout=PATIENCE_S).topics[topic].partitions[0].leader

    coordinator = leader("__transaction_state", producer)
    holder, options = coordinator % 3 + 1, client_options(brokers[coordinator - 1].bootstrap)
    admin = AdminClient(options)
    admin.create_topics([NewTopic(name, 1, replica_assignment=[[holder]], config=ALONE)])[
        name
    ].result()
    producer.begin_transaction()
    producer.produce(name, b"sent")
    assert producer.flush(PATIENCE_S) == 0
    with brokers[holder - 1].paused():
        wait_until(lambda: leader(name, AdminClient(options)) == -1, "the fencing")
        producer.commit_transaction(PATIENCE_S)

    async def committed_end():
        async with open_cluster(
            KafkaSettings(bootstrap=brokers[coordinator - 1].bootstrap)
        ) as cluster:
            return (await cluster.offset_range(name, 0)).stop

    wait_until(lambda: asyncio.run(committed_end()) == 2, "the record and its marker", 30)


def test_a_topic_made_or_grown_while_a_broker_is_down_has_three_replicas(brokers):
    name, admin = unique_name(), AdminClient(client_options(brokers[0].bootstrap))
    brokers[2].kill()
    wait_until(lambda: len(admin.list_topics(timeout=PATIENCE_S).brokers) == 2, "the fencing")

    async def create_and_grow():
        async with open_cluster(KafkaSettings(bootstrap=brokers[0].bootstrap)) as cluster:
            await cluster.create_missing([Topic(name, 2)])
            await cluster.grow(Topic(name, 4))
            await refuse_as_if_only_live_brokers_counted(cluster)

    asyncio.run(create_and_grow())
    wait_until(lambda: len(replica_counts(admin, name)) == 4, "the new partitions")
    assert replica_counts(admin, name) == [3] * 4


async def refuse_as_if_only_live_brokers_counted(cluster):
    """As under ZooKeeper. Asking for one replica more gets the controller's own refusal."""
    create_topics = cluster._admin.create_topics

    def create_with_one_more(topics):
        topics[0].replication_factor += 1
        return create_topics(topics)

    cluster._admin.create_topics = create_with_one_more
    with pytest.raises(EngineError, match="when its brokers are up"):
        await cluster.create_missing([Topic(unique_name(), 1)])
