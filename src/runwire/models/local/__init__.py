"""The embedded model: llama.cpp's server in a child process, reached through the OpenAI client."""
