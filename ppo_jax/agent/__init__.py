"""How the networks and the extensions are run and trained. The loop needs only what they offer."""
