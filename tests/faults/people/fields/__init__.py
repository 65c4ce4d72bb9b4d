"""Every field of the CRDs is set, changed, given values that cannot work, and reverted."""
