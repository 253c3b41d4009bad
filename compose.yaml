# AspectLens on PostgreSQL. Put both passwords in a .env file beside this one.
services:
  app:
    build: .
    ports:
      - "127.0.0.1:7860:7860" # Drop the address to let other machines connect.
    environment:
      ASPECTLENS_DATABASE_URL: postgresql+psycopg://aspectlens@database/aspectlens
      PGPASSWORD: ${DATABASE_PASSWORD:?Set DATABASE_PASSWORD in .env}
      ASPECTLENS_ADMIN_PASSWORD: ${ADMIN_PASSWORD:?Set ADMIN_PASSWORD in .env}
    volumes:
      - data:/home/app/data
    depends_on:
      database:
        condition: service_healthy
    restart: unless-stopped

  database:
    image: postgres:17
    environment:
      POSTGRES_USER: aspectlens
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?Set DATABASE_PASSWORD in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "aspectlens"]
      interval: 3s
      retries: 20
    restart: unless-stopped

volumes:
  data:
  database:
