<configuration>
  <appender name="STDOUT" class="ch.qos.logback.core.ConsoleAppender">
    <encoder>
      <charset>UTF-8</charset>
      <pattern>%-5level [%thread] %date{ISO8601} %logger{0} - %msg%n</pattern>
    </encoder>
  </appender>
  <!-- On the data volume, so that it outlives the pod: 20 MB, and ten compressed files before. -->
  <appender name="FILE" class="ch.qos.logback.core.rolling.RollingFileAppender">
    <file>${cassandra.logdir}/system.log</file>
    <rollingPolicy class="ch.qos.logback.core.rolling.FixedWindowRollingPolicy">
      <fileNamePattern>${cassandra.logdir}/system.log.%i.gz</fileNamePattern>
      <maxIndex>10</maxIndex>
    </rollingPolicy>
    <triggeringPolicy class="ch.qos.logback.core.rolling.SizeBasedTriggeringPolicy">
      <maxFileSize>20MB</maxFileSize>
    </triggeringPolicy>
    <encoder>
      <charset>UTF-8</charset>
      <pattern>%-5level [%thread] %date{ISO8601} %logger{0} - %msg%n</pattern>
    </encoder>
  </appender>
  <!-- Each error on one line, without its stack, for start.sh to repeat if the JVM fails. -->
  <appender name="ERRORS" class="ch.qos.logback.core.rolling.RollingFileAppender">
    <file>${ringkeeper.errors}</file>
    <filter class="ch.qos.logback.classic.filter.ThresholdFilter">
      <level>ERROR</level>
    </filter>
    <rollingPolicy class="ch.qos.logback.core.rolling.FixedWindowRollingPolicy">
      <fileNamePattern>${ringkeeper.errors}.%i</fileNamePattern>
      <maxIndex>1</maxIndex>
    </rollingPolicy>
    <triggeringPolicy class="ch.qos.logback.core.rolling.SizeBasedTriggeringPolicy">
      <maxFileSize>256KB</maxFileSize>
    </triggeringPolicy>
    <encoder>
      <charset>UTF-8</charset>
      <pattern>%replace(%msg %ex{0}){'\s+', ' '}%nopex%n</pattern>
    </encoder>
  </appender>
  <!-- Only the lines that tell of loaded SSTables, for sidecar/loads.py. The rest become empty. -->
  <appender name="LOADS" class="ch.qos.logback.core.rolling.RollingFileAppender">
    <file>${cassandra.logdir}/loads.log</file>
    <rollingPolicy class="ch.qos.logback.core.rolling.FixedWindowRollingPolicy">
      <fileNamePattern>${cassandra.logdir}/loads.log.%i</fileNamePattern>
      <maxIndex>1</maxIndex>
    </rollingPolicy>
    <triggeringPolicy class="ch.qos.logback.core.rolling.SizeBasedTriggeringPolicy">
      <maxFileSize>4MB</maxFileSize>
    </triggeringPolicy>
    <encoder>
      <charset>UTF-8</charset>
      <pattern>%replace(%date{ISO8601, UTC} %logger{0} %msg%n){'(?s)^(?:(\S+ \S+ )(?:ColumnFamilyStore (?:\S+ )?(Done loading)|StreamResultFuture .Stream (#[0-9a-f-]+)(?:. (?=Session with)| ID#\d+. Creating new streaming plan for( Bulk Load))).*(\n)|.*)$', '$1$2$3$4$5'}%nopex</pattern>
    </encoder>
  </appender>
  <root level="INFO">
    <appender-ref ref="STDOUT"/>
    <appender-ref ref="FILE"/>
    <appender-ref ref="ERRORS"/>
    <appender-ref ref="LOADS"/>
  </root>
  <!-- start.sh writes this file, from config.logLevels. -->
  <include resource="log-levels.xml"/>
</configuration>
