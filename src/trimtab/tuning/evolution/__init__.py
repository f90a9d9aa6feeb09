"""Evolution strategies: improve weights by trying them on users, under the guardrails."""
