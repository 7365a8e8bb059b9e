# The server scenarios of 2025-11-25 that toolrack does not pass. Every entry needs a reason.
server:
  # The server offers tools alone.
  - completion-complete # completion
  - logging-set-level # logging
  - prompts-get-embedded-resource # prompts
  - prompts-get-simple # prompts
  - prompts-get-with-args # prompts
  - prompts-get-with-image # prompts
  - prompts-list # prompts
  - resources-list # resources
  - resources-read-binary # resources
  - resources-read-text # resources
  - resources-subscribe # resources
  - resources-templates-read # resources
  - resources-unsubscribe # resources
  - tools-call-with-logging # logging

  # It asks its clients for nothing, so no tool can sample, elicit or list roots.
  - elicitation-sep1034-defaults # elicitation
  - elicitation-sep1330-enums # elicitation
  - tools-call-elicitation # elicitation
  - tools-call-sampling # sampling

  # It keeps no sessions, so that any replica can answer any request.
  - server-sse-multiple-streams # needs a session
  - server-sse-polling # needs a session
