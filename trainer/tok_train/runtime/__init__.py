"""What every part needs: errors, messages, resources and the kernel compiler."""
