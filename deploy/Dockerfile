FROM python:3.14.8-slim AS build
ARG EXTRAS=lark,letta,matrix,teams,traces
COPY . /source
RUN python -m venv /opt/hearth \
 && /opt/hearth/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[${EXTRAS}]"

FROM python:3.14.8-slim
COPY --from=build /opt/hearth /opt/hearth
RUN useradd --uid 10001 --home-dir /var/lib/hearth --create-home hearth
USER 10001
WORKDIR /var/lib/hearth
ENV PATH=/opt/hearth/bin:$PATH HEARTH_HOME=/var/lib/hearth/home HEARTH_CACHE=/var/lib/hearth/cache HEARTH_HOST=0.0.0.0
VOLUME /var/lib/hearth
EXPOSE 8274
HEALTHCHECK --start-period=120s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8274/healthz')"]
ENTRYPOINT ["hearth"]
CMD ["serve"]
