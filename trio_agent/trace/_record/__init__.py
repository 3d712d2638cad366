"""Writing a trace while its call goes on."""
