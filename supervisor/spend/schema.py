"""The spend tables of the store."""

SPEND_TABLES = ""
