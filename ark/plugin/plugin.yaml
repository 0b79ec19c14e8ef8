name: ark
version: 0.1.0
description: A checkpoint before each change, a wipe guard, /ark in chat and a dashboard tab.
author: ark-backup
provides_tools:
  - ark_checkpoint
  - ark_history
provides_middleware:
  - tool_execution
provides_hooks:
  - pre_gateway_dispatch
  - on_session_start
  - subagent_start
  # These stand in for the middleware where that cannot run, as in the plugin host.
  - pre_tool_call
  - post_tool_call
  - transform_tool_result
  - on_session_end
