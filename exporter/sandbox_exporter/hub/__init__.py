"""The hub: a store, queries and the web for the records of many nodes. It watches nothing itself."""
