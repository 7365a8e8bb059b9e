# The client scenarios of 2026-07-28 that toolrack does not pass. Every entry needs a reason.
client:
  # Optional extensions, which the suite runs and does not score.
  - auth/dpop # tokens are bearer tokens, and not bound to a key
  - auth/dpop-nonce # the same
  - auth/enterprise-managed-authorization # it trades an ID token from single sign-on, which toolrack never holds
