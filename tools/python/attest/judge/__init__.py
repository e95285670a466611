"""`attest judge`: tensors that were saved from a real run (docs/assertion.md)."""
