"""The papers' tables: what each needs, running it, and printing it beside the published figures."""
