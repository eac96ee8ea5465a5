"""Erasure-coded placement groups: where they go, and their life from formation to repair."""

from placement.groups.planner import plan, plan_group
from placement.groups.values import Group, Member, MissedCheck, Plan, Refusal, Survival

__all__ = ["Group", "Member", "MissedCheck", "Plan", "Refusal", "Survival", "plan", "plan_group"]
