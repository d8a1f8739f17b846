from stepsmith.llm import Message, Request


def ask(text, *, system="", **options):
    messages = (Message("system", system),) if system else ()
    return Request(messages=(*messages, Message("user", text)), **options)


def texts(replies):
    return [reply.text for reply in replies]
