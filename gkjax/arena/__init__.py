"""Where a policy plays episodes that succeed or fail: a Gymnasium environment, or a legged robot in scenarios."""
