"""Reading and writing model.zip and result.json, from every release."""
