"""The lists behind two of the overview's figures: a sink's dead letters, and the stray runs."""

from fastapi import APIRouter, Request
from fastapi.responses import Response

from jobworker.client.troubles import sink_trouble
from jobworker.job import moment
from jobworker.web.pages.rendering import render
from jobworker.web.parameters import Allowed, Id

router = APIRouter()

_LETTERS_SHOWN = 100


@router.get("/sinks/{id}")
async def show_sink(request: Request, allowed: Allowed, id: Id) -> Response:
    letters, stats = await allowed.dead_letters(id, _LETTERS_SHOWN), await allowed.stats()
    [sink] = (each for each in stats.sinks if each.name == id)
    trouble = sink_trouble(sink, stats)
    return render(request, "sink", sink=sink, stats=stats, trouble=trouble, letters=letters, moment=moment)


@router.get("/strays")
async def show_strays(request: Request, allowed: Allowed) -> Response:
    return render(request, "strays", strays=await allowed.all_strays())
