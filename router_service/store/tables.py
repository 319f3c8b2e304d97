"""The schema as it is today. A change here needs a migration; a test compares the two.

Users' text is stored as bytes (protobuf or JSON), because PostgreSQL's text cannot hold NUL.
Times are seconds since 1970.
"""

from google.protobuf.timestamp_pb2 import Timestamp
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    text,
)

metadata = MetaData()


def seconds_of(moment: Timestamp) -> float:
    return moment.seconds + moment.nanos / 1e9


def _where_set(table: str, column: str, unique: bool = False) -> Index:
    """Most runs are plain summaries, which then cost nothing in this index."""
    present = text(f"{column} IS NOT NULL")
    return Index(f"{table}_{column}", column, unique=unique, sqlite_where=present, postgresql_where=present)


# A counter for each kind of shared state, so that one small query tells a replica what to read again.
revisions = Table(
    "revisions",
    metadata,
    Column("topic", String, primary_key=True),
    Column("revision", BigInteger, nullable=False),
)

leases = Table(
    "leases",
    metadata,
    Column("instance_id", String, primary_key=True),
    Column("fingerprint", String, nullable=False),  # empty once the instance has left
    Column("heartbeat", LargeBinary, nullable=False),
    Column("ips", String, nullable=False),
    Column("since", Double, nullable=False),
    Column("seen", Double, nullable=False),
)

cards = Table(
    "cards",
    metadata,
    Column("name", String, primary_key=True),
    Column("version", String, primary_key=True),
    Column("card", LargeBinary, nullable=False),
    Column("since", Double, nullable=False),
    Column("seen", Double, nullable=False),
)

controls = Table(
    "controls",
    metadata,
    Column("name", String, primary_key=True),
    Column("enabled", Boolean),
    Column("requires_approval", Boolean),
)

lessons = Table(
    "lessons",
    metadata,
    Column("id", String, primary_key=True),
    Column("lesson", LargeBinary, nullable=False),
    Column("created", Double, nullable=False),
)

vectors = Table(
    "vectors",
    metadata,
    Column("key", String, primary_key=True),
    Column("vector", LargeBinary, nullable=False),
    Column("used", Double, nullable=False),
)

rollouts = Table(
    "rollouts",
    metadata,
    Column("expert", String, primary_key=True),
    Column("rollout", LargeBinary, nullable=False),
)

runs = Table(
    "runs",
    metadata,
    Column("id", String, primary_key=True),
    Column("caller", String, nullable=False),
    Column("started", Double, nullable=False),
    Column("status", Integer, nullable=False),
    Column("tier", Integer, nullable=False),
    Column("route_reason", String, nullable=False),
    Column("experts", String, nullable=False),  # " a b ", for filtering
    Column("summary", LargeBinary, nullable=False),  # an Answer with no text
    Column("answer", LargeBinary),  # the whole Answer, while there is a reason to keep it
    Column("inputs", LargeBinary),  # what resuming or replaying needs
    Column("text_expires", Double),
    Column("request_key", String),
    Column("request_digest", String),
    Column("fence", String),  # new at every change of owner; a write must present it
    Column("due", Double),  # of the owner's next renewal, or the approval's expiry; null once ended
    Column("cancel_wanted", Boolean),
    Column("takeovers", Integer),
    Column("notify_due", Double),
    Column("notify_tries", Integer),
    Index("runs_started", "started"),
    Index("runs_status", "status", "started"),
    _where_set("runs", "request_key", unique=True),
    # Retention finds both the text that has expired and the oldest runs that have none.
    Index("runs_text_expires", "text_expires", "started"),
    _where_set("runs", "due"),
    _where_set("runs", "notify_due"),
)

# The steps of running runs, a row each, so that saving one does not rewrite the others.
steps = Table(
    "steps",
    metadata,
    Column("run_id", String, primary_key=True),
    Column("id", String, primary_key=True),
    Column("position", Integer, nullable=False),
    Column("step", LargeBinary, nullable=False),
)

# Runs that have LangGraph checkpoints, so that those can be found and deleted when the run has ended.
threads = Table(
    "threads",
    metadata,
    Column("run_id", String, primary_key=True),
    Column("created", Double, nullable=False),
)

turns = Table(
    "turns",
    metadata,
    Column("conversation", String, primary_key=True),
    Column("run_id", String, primary_key=True),
    Column("turn", LargeBinary, nullable=False),
    Column("created", Double, nullable=False),
    Index("turns_created", "created"),
)

preferences = Table(
    "preferences",
    metadata,
    Column("owner", String, primary_key=True),
    Column("name", String, primary_key=True),
    Column("value", LargeBinary, nullable=False),
)

feedback = Table(
    "feedback",
    metadata,
    Column("run_id", String, primary_key=True),
    Column("expert", String, primary_key=True),
    Column("score", Double, nullable=False),
    Column("created", Double, nullable=False),
    Index("feedback_created", "created"),
)

# What each router counted in each interval, so that figures over time need no scan of the runs.
statistics = Table(
    "statistics",
    metadata,
    Column("width", Integer, primary_key=True),  # of the interval, in seconds
    Column("start", BigInteger, primary_key=True),
    Column("writer", String, primary_key=True),  # new at every start of a router
    Column("revision", BigInteger, nullable=False),  # grows whenever the counts change
    Column("counts", LargeBinary, nullable=False),
)
