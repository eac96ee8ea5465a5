"""Moving vbuckets while they serve: state machines that do no I/O and read no clock."""

from placement.vbuckets.moving.actions import (
    Action,
    Apply,
    Drop,
    Flush,
    OrchestratorAction,
    Publish,
    Purge,
    Read,
    Save,
    Send,
    Wipe,
)
from placement.vbuckets.moving.messages import Item, Message, decode_message, encode_message
from placement.vbuckets.moving.mover import Mover, Refusal
from placement.vbuckets.moving.orchestrator import Orchestrator
from placement.vbuckets.moving.progress import Progress, Status, Tally
from placement.vbuckets.moving.records import State, first_records
from placement.vbuckets.moving.settings import Settings
from placement.vbuckets.moving.store import Store, carry_out

__all__ = [
    "Action",
    "Apply",
    "Drop",
    "Flush",
    "Item",
    "Message",
    "Mover",
    "Orchestrator",
    "OrchestratorAction",
    "Progress",
    "Publish",
    "Purge",
    "Read",
    "Refusal",
    "Save",
    "Send",
    "Settings",
    "State",
    "Status",
    "Store",
    "Tally",
    "Wipe",
    "carry_out",
    "decode_message",
    "encode_message",
    "first_records",
]
