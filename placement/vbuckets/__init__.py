"""Vbucket maps: where replicated key-value data lives, and how that changes."""

from placement.vbuckets.hashing import vbucket_of, vbuckets_of
from placement.vbuckets.maps import VBucketMap
from placement.vbuckets.nodes import Node
from placement.vbuckets.stream import MapStream

__all__ = ["MapStream", "Node", "VBucketMap", "vbucket_of", "vbuckets_of"]
